"""The sockets: from a client's bytes to a method, and back."""
