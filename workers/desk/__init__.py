"""People's use of the devices that they have reserved."""
