"""One short driver for each command. Only these see the ini file together with the physics."""
