"""What a mount or a release warns of."""
