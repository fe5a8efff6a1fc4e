package server

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

const (
	journalFormat = 1
	maxStateSize  = 4 << 20 // before sealing; a client sends it back with every round
	clockSkew     = time.Minute
)

// A journal is all that one run of a function hands on to the next.
type journal struct {
	Format  int                `json:"v"`
	Expires int64              `json:"expires,omitzero"` // Unix seconds; when sealed
	Steps   map[string]mcp.Raw `json:"steps,omitzero"`   // the values of Once
	Asked   map[string]string  `json:"asked,omitzero"`   // the digests of the questions that are out
	Answers map[string]answer  `json:"answers,omitzero"`
}

type answer struct {
	To    string  `json:"to"` // the digest of the question
	Value mcp.Raw `json:"value"`
}

func (j *journal) encode() ([]byte, error) {
	j.Format = journalFormat
	return json.Marshal(j, scan.Lenient)
}

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (c *call) binding() seal.Binding {
	digest := c.req.Digest()
	return seal.Binding{Purpose: c.server.statePurpose, Caller: mcp.CallerFrom(c.Context).ID(), Subject: digest[:]}
}

// restore reads the journal of the earlier rounds, and enters the answers to
// the questions that it says were put. Any others are ignored.
func (c *call) restore() error {
	if c.req.RequestState == "" {
		return nil
	}
	var state []byte
	var err error
	if c.resumed {
		state = []byte(c.req.RequestState)
	} else if state, err = c.server.opts.Keys.Open(c.binding(), c.req.RequestState); err != nil {
		return refusedState(err.Error())
	}
	j := &c.journal
	if json.Unmarshal(state, j, scan.Lenient) != nil || j.Format != journalFormat {
		return refusedState("it was written by another version of this server")
	}
	for _, response := range c.req.InputResponses {
		if digest, asked := j.Asked[response.Name]; asked {
			set(&j.Answers, response.Name, answer{digest, response.Value})
		}
	}
	j.Asked = nil
	if c.singleUse && !c.resumed {
		return c.spend()
	}
	return nil
}

func refusedState(reason string) error {
	return mcp.Errorf(mcp.CodeInvalidParams, "requestState is refused: %s; start the call again", reason)
}

// spend lets the first presentation of a state through, on whichever replica.
func (c *call) spend() error {
	digest := sha256.Sum256([]byte(c.req.RequestState))
	record := mcp.Record{Value: []byte{journalFormat}, Expires: time.Unix(c.journal.Expires, 0).Add(clockSkew)}
	_, err := c.server.opts.Store.Put(c.Context, "spent/"+hex.EncodeToString(digest[:]), record)
	switch {
	case errors.Is(err, mcp.ErrConflict):
		return mcp.Errorf(mcp.CodeInvalidParams, "requestState is refused: it has been used already, and that request may have taken effect")
	case err != nil:
		return mcp.Errorf(mcp.CodeUnavailable, "the call did not run: the store that guards it against replay is unavailable").Because(err)
	}
	return nil
}

func (c *call) inputRequired() (mcp.Result, error) {
	var questions mcp.Object
	slices.SortFunc(c.questions, func(a, b question) int { return strings.Compare(a.key, b.key) })
	for _, q := range c.questions {
		if q.open {
			set(&c.journal.Asked, q.key, q.digest)
			questions = append(questions, mcp.Member{Name: q.key, Value: q.request})
		}
	}
	state, err := c.requestState()
	if err != nil {
		return mcp.Result{}, err
	}
	result := c.result(
		mcp.Member{Name: "inputRequests", Value: questions.Raw()},
		mcp.Member{Name: "requestState", Value: mcp.Quote(state)},
	)
	result.Type = mcp.ResultInputRequired
	return result, nil
}

func (c *call) requestState() (string, error) {
	if c.resumed {
		state, err := c.journal.encode()
		return string(state), err
	}
	opts := &c.server.opts
	c.journal.Expires = time.Now().Add(opts.AnswerWithin).Unix()
	state, err := c.journal.encode()
	if err != nil {
		return "", err
	}
	if len(state) > maxStateSize {
		return "", mcp.Errorf(mcp.CodeInternal, "the answers and Once values of this call take %d bytes; the limit is %d", len(state), maxStateSize)
	}
	token, err := opts.Keys.Seal(c.binding(), state, opts.AnswerWithin)
	if err != nil {
		return "", mcp.Errorf(mcp.CodeInternal, "this server cannot ask questions: %s", err)
	}
	return token, nil
}
