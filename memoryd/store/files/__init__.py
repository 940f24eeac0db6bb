"""Reading and changing a store's files while agents may be using them."""
