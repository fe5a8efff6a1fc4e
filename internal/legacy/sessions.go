package legacy

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	maxURIs     = hub.MaxNames
	maxURIBytes = 256 << 10
	// maxSettingsBytes bounds the settings of all sessions; the least used are forgotten.
	maxSettingsBytes = 64 << 20
	sessionsTopic    = "legacy.sessions"
)

// settings is the part of a session that changes.
type settings struct {
	level mcp.LogLevel
	uris  []string
}

func (s settings) size() (bytes int) {
	for _, uri := range s.uris {
		bytes += len(uri)
	}
	return bytes
}

func (s settings) hasRoomFor(uri string) bool {
	return slices.Contains(s.uris, uri) || len(s.uris) < maxURIs && s.size()+len(uri) <= maxURIBytes
}

// after returns s on top of settings that were made earlier.
func (s settings) after(earlier settings) settings {
	merged := settings{cmp.Or(s.level, earlier.level), slices.Clone(earlier.uris)}
	for _, uri := range s.uris {
		if !slices.Contains(merged.uris, uri) && merged.hasRoomFor(uri) {
			merged.uris = append(merged.uris, uri)
		}
	}
	return merged
}

// An event is something that a client said to one replica and another may need to know.
type event struct {
	From    string    `json:"from"`
	Session string    `json:"session"`
	Kind    eventKind `json:"kind"`
	Text    string    `json:"text,omitzero"` // a level, URI, request id or stream id
	Message mcp.Raw   `json:"message,omitzero"`
	// To and URIs belong to eventSettings, whose Text is the level.
	To   string   `json:"to,omitzero"`
	URIs []string `json:"uris,omitzero"`
}

type eventKind string

const (
	eventLevel       eventKind = "level"
	eventSubscribe   eventKind = "subscribe"
	eventUnsubscribe eventKind = "unsubscribe"
	eventCancel      eventKind = "cancel"
	eventAnswer      eventKind = "answer"
	eventStream      eventKind = "stream"   // a new stream replaces the session's others
	eventJoined      eventKind = "joined"   // a replica has started, and knows no session
	eventSettings    eventKind = "settings" // what another replica tells it of one
)

type requestKey struct {
	session string
	id      mcp.ID
}

// sessions holds what sealed session ids cannot. All of it is in memory, and
// mirrored to the other replicas if there is a bus.
type sessions struct {
	self        string
	bus         mcp.Bus
	unsubscribe func()
	settings    func() *otter.Cache[string, settings]

	mu        sync.Mutex
	running   map[requestKey][]*context.CancelCauseFunc
	questions map[requestKey]chan<- []byte
	asked     map[string]int // how many questions each caller has
	streams   map[string]*stream
}

func newSessions(bus mcp.Bus) (*sessions, error) {
	ss := &sessions{
		self: rand.Text(), bus: bus, unsubscribe: func() {},
		running:   map[requestKey][]*context.CancelCauseFunc{},
		questions: map[requestKey]chan<- []byte{},
		asked:     map[string]int{},
		streams:   map[string]*stream{},
		settings: sync.OnceValue(func() *otter.Cache[string, settings] {
			return otter.Must(&otter.Options[string, settings]{
				MaximumWeight: maxSettingsBytes,
				Weigher:       func(_ string, s settings) uint32 { return uint32(256 + 16*len(s.uris) + s.size()) },
			})
		}),
	}
	if bus == nil {
		return ss, nil
	}
	var err error
	ss.unsubscribe, err = bus.Subscribe(sessionsTopic, func(data []byte) {
		var e event
		switch {
		case json.Unmarshal(data, &e, scan.Lenient) != nil, e.From == ss.self, e.To != "" && e.To != ss.self:
		case e.Kind == eventJoined:
			go ss.brief(e.From)
		default:
			ss.apply(e)
		}
	})
	if err == nil {
		ss.publish(event{Kind: eventJoined})
	}
	return ss, err
}

// brief tells a new replica every session's settings, or a rolling restart would lose them.
func (ss *sessions) brief(replica string) {
	for id, s := range ss.settings().All() {
		ss.publish(event{Session: id, Kind: eventSettings, To: replica, Text: string(s.level), URIs: s.uris})
	}
}

func (ss *sessions) publish(e event) {
	e.From = ss.self
	if data, err := json.Marshal(&e, scan.Lenient); err == nil {
		_ = ss.bus.Publish(sessionsTopic, data) // while the bus is down, each replica serves what it knows
	}
}

func (ss *sessions) settingsOf(id string) settings {
	s, _ := ss.settings().GetIfPresent(id)
	return s
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// announce applies an event here and tells the other replicas. The channel is
// closed when the session's stream on this replica, if it has one, has followed.
func (ss *sessions) announce(e event) <-chan struct{} {
	if e.Session == "" {
		return closed
	}
	followed, consumed := ss.apply(e)
	if ss.bus != nil && !consumed {
		ss.publish(e)
	}
	return followed
}

// apply acts on an event. It is consumed if it was meant for a request that runs here.
func (ss *sessions) apply(e event) (followed <-chan struct{}, consumed bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	key, current := requestKey{e.Session, mcp.ID(e.Text)}, ss.streams[e.Session]
	switch e.Kind {
	case eventAnswer:
		if answers := ss.questions[key]; answers != nil {
			delete(ss.questions, key)
			answers <- e.Message
			return closed, true
		}
	case eventCancel:
		if calls := ss.running[key]; len(calls) == 1 { // of two with one id, it is unclear which is meant
			(*calls[0])(errCancelled)
			return closed, true
		}
	case eventStream:
		if current != nil && current.id != e.Text {
			current.stop()
		}
	case eventLevel:
		s := ss.settingsOf(e.Session)
		s.level = mcp.LogLevel(e.Text)
		ss.settings().Set(e.Session, s)
	case eventSettings:
		if ss.settings().Set(e.Session, ss.settingsOf(e.Session).after(settings{mcp.LogLevel(e.Text), e.URIs})); current != nil {
			return current.refresh(), false
		}
	case eventSubscribe, eventUnsubscribe:
		s := ss.settingsOf(e.Session)
		s.uris = slices.DeleteFunc(slices.Clone(s.uris), func(uri string) bool { return uri == e.Text })
		if e.Kind == eventSubscribe && s.hasRoomFor(e.Text) {
			s.uris = append(s.uris, e.Text)
		}
		if ss.settings().Set(e.Session, s); current != nil {
			return current.refresh(), false
		}
	}
	return closed, false
}

// track lets the client cancel a request until done is called.
func (ss *sessions) track(session string, id mcp.ID, cancel context.CancelCauseFunc) (done func()) {
	key := requestKey{session, id}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.running[key] = append(ss.running[key], &cancel)
	return func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		if ss.running[key] = slices.DeleteFunc(ss.running[key], func(c *context.CancelCauseFunc) bool { return c == &cancel }); len(ss.running[key]) == 0 {
			delete(ss.running, key)
		}
	}
}

// expect waits for the client's response to a question, until done is called.
// It returns nil if the caller has too many.
func (ss *sessions) expect(caller, session string, id mcp.ID) (answers <-chan []byte, done func()) {
	key, c := requestKey{session, id}, make(chan []byte, 1)
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.asked[caller] >= maxQuestions {
		return nil, nil
	}
	ss.questions[key] = c
	ss.asked[caller]++
	return c, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		delete(ss.questions, key)
		if ss.asked[caller]--; ss.asked[caller] == 0 {
			delete(ss.asked, caller)
		}
	}
}

// adopt makes st the session's stream on every replica, until done is called.
func (ss *sessions) adopt(session string, st *stream) (done func()) {
	ss.mu.Lock()
	if old := ss.streams[session]; old != nil {
		old.stop()
	}
	ss.streams[session] = st
	ss.mu.Unlock()
	ss.announce(event{Session: session, Kind: eventStream, Text: st.id})
	return func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		if ss.streams[session] == st {
			delete(ss.streams, session)
		}
	}
}
