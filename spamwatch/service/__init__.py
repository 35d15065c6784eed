"""The daemon: its loop, its watches, its background training, and what it offers systemd and mail servers."""
