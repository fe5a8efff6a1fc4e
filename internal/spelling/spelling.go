// Package spelling suggests what a misspelt name was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const longest = 100

// Nearest returns the known name that is most like name, or "" if none is
// close. Case, dashes and underscores make no difference.
func Nearest(name string, known []string) string {
	if len(name) > longest {
		return ""
	}
	name = fold(name)
	nearest, least := "", 1+max(1, (len(name)+1)/3)
	for _, candidate := range known {
		if distance := edits(name, fold(candidate)); distance < min(least, len(name)) {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// edits counts a lone swap of neighbours, the commonest slip, as one edit.
func edits(a, b string) int {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			if a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:] {
				return 1
			}
			break
		}
	}
	return levenshtein.ComputeDistance(a, b)
}

func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}
