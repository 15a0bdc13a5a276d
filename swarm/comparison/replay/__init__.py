"""Recording a comparison, and running it again without models or tools."""
