"""What the other packages share: errors, checks of arguments, and the base of steps."""
