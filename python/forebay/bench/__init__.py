"""The measurements behind `forebay bench`. Nothing here is public."""
