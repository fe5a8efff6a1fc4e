package spelling

import "testing"

func TestOnlyCloseNamesAreSuggested(t *testing.T) {
	known := []string{"dryRun", "listen", "id", "echo", "allowedHosts", "allowedOrigins"}
	for name, want := range map[string]string{
		"DRY_RUN": "dryRun", "lisetn": "listen", "allowOrigins": "allowedOrigins", "ids": "id", "ehco": "echo", "x": "", "colour": "", "": "",
	} {
		if got := Nearest(name, known); got != want {
			t.Errorf("%q gave %q, want %q", name, got, want)
		}
	}
}
