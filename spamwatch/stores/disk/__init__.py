"""Mail in files: plain folders and Maildirs."""
