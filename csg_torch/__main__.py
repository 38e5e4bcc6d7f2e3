from csg_torch.cli.app import main

main()
