package check

// Severities returns every rule's severity, by its id.
func Severities() map[string]Severity {
	all := map[string]Severity{}
	for _, r := range rules() {
		all[r.id] = r.severity
	}
	return all
}
