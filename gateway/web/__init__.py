"""What HTTP routes and console pages share."""
