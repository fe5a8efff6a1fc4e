package cluster

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// Fixtures of format 1, which later versions must go on reading.
const (
	fixtureHead    = "01" + "00000000f4865700" + "00000005" + "00000002" + "07000000000000000000000000000000" + "00000003" + "612f62" + "7631"
	fixtureSubject = "mayfly.record.61.2f.62.wUzdwDP2S53qgOpnXPKAoBXmclFgkKVi"
	fixturePart    = "mayfly.part.07000000000000000000000000000000.1.61.2f.62.wUzdwDP2S53qgOpnXPKAoBXmclFgkKVi"
	fixtureLease   = `{"format":1,"replica":"ABCDEFGHIJKLMNOP","keys":["0a1b2c3d"]}`
)

func TestStoredFormats(t *testing.T) {
	data, _ := hex.DecodeString(fixtureHead)
	want := head{key: "a/b", expires: time.Unix(4102444800, 5), parts: 2, write: [16]byte{7}, value: []byte("v1")}
	if got, err := decodeHead(data); err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(want.encode(), data) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if headSubject(want.key) != fixtureSubject || want.partSubject("1") != fixturePart {
		t.Errorf("the subjects are %s and %s", headSubject(want.key), want.partSubject("1"))
	}
	lease := leaseRecord{1, "ABCDEFGHIJKLMNOP", []string{"0a1b2c3d"}}
	if got, err := decodeLease([]byte(fixtureLease)); err != nil || !reflect.DeepEqual(got, lease) || string(lease.encode()) != fixtureLease {
		t.Errorf("got %+v, %v; want %+v", got, err, lease)
	}

	data[0] = 2
	if _, err := decodeHead(data); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later record: %v", err)
	}
	if _, err := decodeLease([]byte(strings.Replace(fixtureLease, ":1", ":2", 1))); err == nil {
		t.Error("a later lease was read")
	}
}

func TestSweepsRemoveOnlyWhatACrashLeft(t *testing.T) {
	t.Parallel()
	keys, _ := seal.ParseKeys(seal.NewKey())
	ctx := t.Context()
	n, err := Open(ctx, Options{URL: natstest.Start(t, 1).URL, Keys: keys})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	defer n.Close()
	wantCount := func(s *stream, filter string, want int) {
		t.Helper()
		if subjects, err := s.subjects(ctx, filter); err != nil || len(subjects) != want {
			t.Fatalf("%s: %v, %v; want %d subjects", filter, subjects, err, want)
		}
	}

	value := make([]byte, 300<<10)
	_, err = n.store.Put(ctx, "whole", mcp.Record{Value: value})
	must(err)
	must(n.store.writeParts(ctx, &head{key: "whole", value: value}, 0))
	must(n.store.writeParts(ctx, &head{key: "headless", value: value}, 0))
	must(n.store.sweep(ctx, time.Now().Add(-maxWrite)))
	wantCount(n.store.records, partPrefix+">", 6)
	must(n.store.sweep(ctx, time.Now().Add(time.Second)))
	wantCount(n.store.records, partPrefix+">", 2)
	_, err = n.store.Get(ctx, "whole")
	must(err)

	_, err = n.Claim(ctx, "mine")
	must(err)
	_, err = n.member.stream.write(ctx, leasePrefix+token("dead"), []byte(fixtureLease), 0, 0)
	must(err)
	must(n.leases.sweep(ctx))
	wantCount(n.member.stream, leasePrefix+token("mine"), 1)
	wantCount(n.member.stream, leasePrefix+token("dead"), 0)
}

func FuzzDecoders(f *testing.F) {
	record, _ := hex.DecodeString(fixtureHead)
	request, _ := appendRequest(nil, "k", mcp.Caller{Scopes: []string{"s"}}, &mcp.Request{Method: "m", ParamHeaders: map[string]string{"a": "b"}})
	keys, _ := seal.ParseKeys(seal.NewKey())
	p, _ := newPost(nil, keys, "ABCDEFGHIJKLMNOP")
	for _, seed := range [][]byte{nil, record, request, appendReply(nil, mcp.Result{}, errGarbled), append(p.preamble, record...)} {
		f.Add(seed)
	}
	in := newMailbox(keys, "s")
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := decodeHead(data); err == nil {
			if again, err := decodeHead(h.encode()); err != nil || again.key != h.key || !bytes.Equal(again.value, h.value) {
				t.Errorf("%+v came back as %+v, %v", h, again, err)
			}
		}
		if _, _, req, err := decodeRequest(data, nil); (req == nil) == (err == nil) {
			t.Errorf("got %v and %v", req, err)
		}
		_, _ = decodeReply(data)
		if _, _, err := in.open(bytes.Clone(data)); err == nil {
			t.Error("a message was accepted that no replica sealed")
		}
	})
}
