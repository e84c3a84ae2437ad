"""The containers and data sets' layouts that events come in, with their ordinary frames where they have any."""
