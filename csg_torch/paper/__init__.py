"""The experiments of Renza, Moya-Albor and Chavarro (Algorithms 17(11):531, 2024), and what it says of them."""

from csg_torch.paper.experiments import reproduce
from csg_torch.paper.results import Reproduction

__all__ = ["Reproduction", "reproduce"]
