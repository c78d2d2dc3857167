"""What CLI commands share. The commands are in their capabilities' packages."""
