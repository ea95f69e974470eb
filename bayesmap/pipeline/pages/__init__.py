"""What the ``report.html`` of each command says. `bayesmap.io.report` turns it into HTML."""
