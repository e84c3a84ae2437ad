"""Controllers that set the schedule from the openings' scores."""
