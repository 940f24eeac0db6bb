"""The stores of one host: where each is, its lock, its database, and the index of them."""
