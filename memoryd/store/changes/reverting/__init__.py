"""Taking a change backwards, and keeping its lines from coming back."""
