"""From a folder of reviewed takes to one data set that others can download, check and train on."""
