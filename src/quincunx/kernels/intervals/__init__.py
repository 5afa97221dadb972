"""From replicates and leave-one-out values to intervals, with a row for each quantity."""
