package check

import "slices"

// maxEvidence bounds the observations of one finding.
const maxEvidence = 100

// A Report is what [Run] found. Its text may come from the server.
type Report struct {
	Servers  []Summary `json:"servers"` // one for each replica
	Context  Context   `json:"context"`
	Rounds   []Round   `json:"rounds,omitzero"`
	Findings []Finding `json:"findings"` // the most severe first
	// Unchecked says which rules could not be applied, and why.
	Unchecked []string `json:"unchecked,omitzero"`
}

// A Summary says what a server is.
type Summary struct {
	Target    string   `json:"target"` // without credentials, query or arguments
	Name      string   `json:"name,omitzero"`
	Version   string   `json:"version,omitzero"`
	Transport string   `json:"transport"` // "stdio", "http" or "sse"
	Era       Era      `json:"era"`
	Versions  []string `json:"protocolVersions"`
}

// An Era says which clients a server can serve.
type Era string

// The eras.
const (
	Modern Era = "modern"
	Legacy Era = "legacy"
	Dual   Era = "dual"
)

// A Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // it breaks a requirement, or stateless operation
	Warning Severity = "warning" // it breaks a recommendation, or some clients, now or later
	Note    Severity = "note"    // worth knowing
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Note}, s) }

// A Finding is one rule that a server breaks.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Problem  string   `json:"problem"`
	Evidence []string `json:"evidence"`
	More     int      `json:"moreEvidence,omitzero"` // observations left out
	Fix      string   `json:"fix"`
	Removal  string   `json:"earliestRemoval,omitzero"`
	Replicas []string `json:"replicas,omitzero"` // those of several that break it
}

// Count returns how many findings have a severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

func (r *Report) add(broken rule, replica string, nameReplica bool, seen string) {
	if n := len(r.Findings); n == 0 || r.Findings[n-1].Rule != broken.id {
		r.Findings = append(r.Findings, Finding{Rule: broken.id, Severity: broken.severity, Problem: broken.problem, Fix: broken.fix, Removal: broken.removal})
	}
	f := &r.Findings[len(r.Findings)-1]
	if nameReplica && !slices.Contains(f.Replicas, replica) {
		f.Replicas = append(f.Replicas, replica)
	}
	switch {
	case slices.Contains(f.Evidence, seen):
	case len(f.Evidence) < maxEvidence:
		f.Evidence = append(f.Evidence, seen)
	default:
		f.More++
	}
}
