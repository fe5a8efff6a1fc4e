package serve

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/config"
)

type variables map[string]string

func (v variables) get(name string) string { return v[name] }

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	file := config.Settings{
		Listen: "127.0.0.1:3", Admin: "127.0.0.1:3", State: "3", Cluster: config.Cluster{URL: "3", CAFile: "ca"}, NoAuth: true,
		PublicURL: "3", AllowedHosts: []string{"3"}, AllowedOrigins: []string{"3"}, TLS: config.KeyPair{CertFile: "3", KeyFile: "3"},
	}
	env := variables{"MAYFLY_LISTEN": "127.0.0.1:2", "MAYFLY_ADMIN": "127.0.0.1:2", "MAYFLY_NO_AUTH": "false", "PORT": "9"}
	for _, name := range strings.Fields("STATE CLUSTER PUBLIC_URL ALLOWED_HOSTS ALLOWED_ORIGINS TLS_CERT TLS_KEY") {
		env["MAYFLY_"+name] = "2"
	}
	flags := Flags{
		Listen: "127.0.0.1:1", Admin: "127.0.0.1:1", State: "1", Cluster: "1", NoAuth: new(true),
		PublicURL: "1", AllowedHosts: []string{"1"}, AllowedOrigins: []string{"1"}, TLS: config.KeyPair{CertFile: "1", KeyFile: "1"},
	}
	for n, c := range map[string]struct {
		flags Flags
		env   variables
	}{"1": {flags, env}, "2": {env: env}, "3": {env: variables{"PORT": "9"}}} {
		got, err := resolve(c.flags, c.env.get, file, false)
		want := config.Settings{
			Listen: "127.0.0.1:" + n, Admin: "127.0.0.1:" + n, State: n, Cluster: config.Cluster{URL: n, CAFile: "ca"}, NoAuth: n != "2",
			PublicURL: n, AllowedHosts: []string{n}, AllowedOrigins: []string{n}, TLS: config.KeyPair{CertFile: n, KeyFile: n},
			ShutdownTimeout: defaultShutdownTimeout,
		}
		if err != nil || !reflect.DeepEqual(got.Settings, want) {
			t.Errorf("got %+v, %v\nwant %+v", got.Settings, err, want)
		}
	}
}

func TestOnlyLoopbackIsServedWithoutAuthentication(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:1": true, "127.8.8.8:1": true, "[::1]:1": true, "LocalHost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
	} {
		if _, err := resolve(Flags{Listen: address}, variables{}.get, config.Settings{}, false); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
		for _, file := range []config.Settings{{NoAuth: true}, {Auth: &config.Auth{}}} {
			if _, err := resolve(Flags{Listen: address}, variables{}.get, file, false); err != nil {
				t.Errorf("%s with %+v: %v", address, file, err)
			}
		}
	}
}

func TestPortMeansEveryInterfaceOnlyWhereThatIsAllowed(t *testing.T) {
	for _, c := range []struct {
		env        variables
		file       config.Settings
		serverless string
		want       string // or the error
	}{
		{want: "127.0.0.1:7728"},
		{env: variables{"PORT": "8080"}, want: "127.0.0.1:8080"},
		{env: variables{"PORT": "8080", "MAYFLY_NO_AUTH": "1"}, want: ":8080"},
		{env: variables{"PORT": "8080"}, file: config.Settings{Auth: &config.Auth{}}, want: ":8080"},
		{env: variables{"PORT": "8080"}, serverless: "service", want: "on :8080 anyone"},
		{env: variables{"PORT": "http"}, want: "the variable PORT"},
	} {
		t.Setenv("K_SERVICE", c.serverless)
		s, err := resolve(Flags{}, c.env.get, c.file, false)
		if err == nil && s.Listen != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v: got %q, %v", c, s.Listen, err)
		}
	}
}

// A key that is added to the config must be either reloaded or reported.
func TestEverySettingIsReloadedOrSaidToNeedARestart(t *testing.T) {
	reloaded := map[string]bool{"Auth": true, "Rules": true, "MaxNameLength": true, "NoAuth": true}
	for field := range reflect.TypeFor[config.Settings]().Fields() {
		var wanted settings
		change(reflect.ValueOf(&wanted.Settings).Elem().FieldByIndex(field.Index))
		if keys := needRestart(&settings{}, &wanted); (keys == nil) != reloaded[field.Name] {
			t.Errorf("a change to %s is reported as %q", field.Name, keys)
		}
	}
}

func change(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("changed")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case reflect.Struct:
		change(v.Field(0))
	default:
		v.SetInt(1)
	}
}
