"""From an address to a running service: finding the server, and starting and stopping the daemon."""
