"""What a Rundeck node is made of: its attributes, name and route, and the filters that match it."""
