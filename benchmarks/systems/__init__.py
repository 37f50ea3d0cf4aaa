"""Each module drives one system through its public interface, in a process of its own."""
