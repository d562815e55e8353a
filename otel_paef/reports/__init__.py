"""What people read: terminal output, the HTML report and the regression gate."""
