"""What a reactor is: steps, wiring and plans. Nothing here touches the database or Redis."""
