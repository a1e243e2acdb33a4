"""nuScenes: the tables of the data set, and a file of results."""
