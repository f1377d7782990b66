"""What the packages of memhtml share. Users must not import it."""
