"""What changes the served release: publishing through the gate, updates, and their replay."""
