"""What a reactor is: steps, wiring and plans. Its only queries fetch the rows among inputs."""
