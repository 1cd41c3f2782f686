"""What the rule `alarm` is made of: its model of normal, its budget and its hysteresis."""
