"""What a method gives the runner, and what it gets back. Built-in methods use it as yours can."""
