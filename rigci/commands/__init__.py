"""One module for each family of commands. At import they load only what is light."""
