"""Sources: whatever users pass, as labelled images or features that are read on demand."""
