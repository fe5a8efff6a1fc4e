package seal_test

import (
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/seal"
)

const (
	fixedKey     = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
	format1Token = "AT8dyxMAAAdfWfVPl1H1wXV4kmdy2BVeKsn7SUb33Mb32F_awWZKb4hxApCN0usmBGKj16wDvkO9aCTK" // good for 200 years
)

var binding = seal.Binding{Purpose: "test", Caller: "me", Subject: []byte("this")}

func ring(t testing.TB, keys ...string) *seal.Keys {
	t.Helper()
	parsed, err := seal.ParseKeys(strings.Join(keys, ", "))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func sealed(t testing.TB, keys *seal.Keys) string {
	t.Helper()
	token, err := keys.Seal(binding, []byte("payload"), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func wantOpen(t testing.TB, keys *seal.Keys, b seal.Binding, token string, want error) {
	t.Helper()
	if payload, err := keys.Open(b, token); !errors.Is(err, want) || (err == nil) != (string(payload) == "payload") {
		t.Errorf("got %q, %v; want error %v", payload, err, want)
	}
}

func TestTokenOpensOnlyUnderItsBinding(t *testing.T) {
	keys := ring(t, fixedKey)
	token := sealed(t, keys)
	wantOpen(t, keys, binding, token, nil)
	for _, other := range []seal.Binding{
		{Purpose: "other", Caller: "me", Subject: []byte("this")},
		{Purpose: "test", Caller: "you", Subject: []byte("this")},
		{Purpose: "test", Caller: "me"},
		{Purpose: "testm", Caller: "e", Subject: []byte("this")},
		{Purpose: "test", Caller: "met", Subject: []byte("his")},
	} {
		wantOpen(t, keys, other, token, seal.ErrInvalid)
	}
}

func TestTokenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := ring(t, fixedKey)
		token := sealed(t, keys)
		time.Sleep(time.Hour - time.Millisecond)
		wantOpen(t, keys, binding, token, nil)
		time.Sleep(time.Millisecond)
		wantOpen(t, keys, binding, token, seal.ErrExpired)
	})
}

func TestFirstKeySealsAndAllOpen(t *testing.T) {
	newer := seal.NewKey()
	wantOpen(t, ring(t, newer, fixedKey), binding, sealed(t, ring(t, fixedKey)), nil)
	wantOpen(t, ring(t, fixedKey), binding, sealed(t, ring(t, newer, fixedKey)), seal.ErrUnknownKey)
}

func TestTokenOfFormat1StillOpens(t *testing.T) {
	wantOpen(t, ring(t, fixedKey), binding, format1Token, nil)
}

func TestBadKeyIsNamedButNotRepeated(t *testing.T) {
	t.Setenv(seal.KeysVariable, fixedKey+",hunter2")
	if _, err := seal.FromEnv(); err == nil || !strings.Contains(err.Error(), "MAYFLY_KEYS: key 2") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestServerlessHostRefusesToSealWithoutKeys(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "f")
	keys, _ := seal.FromEnv()
	if _, err := keys.Seal(binding, nil, time.Hour); !errors.Is(err, seal.ErrNoKeys) {
		t.Errorf("got %v", err)
	}
}

func FuzzOnlyTheTokenItselfOpens(f *testing.F) {
	const token = format1Token
	for i := range token {
		f.Add(token[:i])
		f.Add(token[:i] + string(token[i]^1) + token[i+1:])
	}
	f.Add(token + "\n")
	keys := ring(f, fixedKey)
	f.Fuzz(func(t *testing.T, other string) {
		if _, err := keys.Open(binding, other); err == nil && other != token {
			t.Errorf("%q opens", other)
		}
	})
}

func Example() {
	keys, err := seal.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	token, _ := keys.Seal(seal.Binding{Purpose: "quote", Caller: "ci"}, []byte("42 EUR"), time.Hour)
	payload, _ := keys.Open(seal.Binding{Purpose: "quote", Caller: "ci"}, token)
	_, err = keys.Open(seal.Binding{Purpose: "quote", Caller: "someone else"}, token)
	fmt.Printf("%s\n%v\n", payload, err)
	// Output:
	// 42 EUR
	// it was altered, or was issued for another caller or request
}
