"""The encoder of stacks: planes are rotated onto their principal axes, then coded as pictures."""
