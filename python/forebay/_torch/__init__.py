"""The parts of `forebay.torch.DataLoader`. Importing any of them imports PyTorch."""
