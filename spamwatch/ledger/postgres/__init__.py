"""The database that several hosts share. It is loaded only for a config that names one."""
