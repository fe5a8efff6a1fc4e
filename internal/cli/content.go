package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
)

// decode reads a result for showing. Under --json it first prints it as it came.
func (v *visit) decode(res mcp.Result, into any) error {
	if v.meter.stop(); v.json {
		v.stdout.json(res.AppendJSON(nil))
	}
	if err := res.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", client.ErrInvalidResult, err)
	}
	return nil
}

// A printer shows content, and saves what is binary if it has a folder.
type printer struct {
	to, notes *stream
	quiet     bool // the result has been printed as JSON
	dir       string
	err       error
}

func (v *visit) printer() *printer {
	return &printer{to: v.stdout, notes: v.stderr, quiet: v.json, dir: v.saveDir}
}

func (p *printer) content(c mcp.Content) {
	switch {
	case c.Type == mcp.ContentImage, c.Type == mcp.ContentAudio:
		p.binary(string(c.Type), c.MIMEType, c.Data)
	case c.Type == mcp.ContentResource && c.Resource != nil:
		p.resource(*c.Resource)
	case p.quiet:
	case c.Type == mcp.ContentText:
		p.to.text(c.Text)
	case c.Type == mcp.ContentResourceLink:
		p.to.linef("%s", oneLine(fmt.Sprintf("[link] %s %s", c.URI, cmp.Or(c.Title, c.Name))))
	default:
		p.notes.linef("[%s content: --json shows it]", oneLine(string(c.Type)))
	}
}

// salvage shows the text in content that is not valid.
func (p *printer) salvage(content mcp.Raw) {
	if content.Kind() == '"' {
		p.content(mcp.Text(display(content)))
	}
	for _, raw := range elements(content) {
		if block, _ := mcp.ParseObject(raw); block.Text("text") != "" {
			p.content(mcp.Text(block.Text("text")))
		}
	}
}

func (p *printer) resource(c mcp.ResourceContents) {
	if c.Blob != nil {
		p.binary(c.URI, c.MIMEType, c.Blob)
	} else if !p.quiet {
		p.to.text(c.Text)
	}
}

func (p *printer) binary(name, mimeType string, data []byte) {
	about := oneLine(fmt.Sprintf("%s, %s, %d bytes", name, cmp.Or(mimeType, "binary"), len(data)))
	if p.dir == "" {
		if !p.quiet {
			p.notes.linef("[%s: keep it with --save DIR]", about)
		}
		return
	}
	file, err := save(p.dir, fileName(name, mimeType), data)
	if err != nil {
		p.err = advise(fmt.Errorf("the request succeeded, but saving failed: %w", err), "Give --save a folder that you can write to.")
		return
	}
	p.notes.linef("[%s: saved as %s]", about, file)
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN._-]+`)

// fileName makes one plain, visible file's name of a URI, which the server chose.
func fileName(uri, mimeType string) string {
	uri, _, _ = strings.Cut(uri, "?")
	name := []rune(unsafeInName.ReplaceAllString(path.Base(uri), "_"))
	base := strings.Trim(string(name[max(0, len(name)-50):]), "._-")
	if !filepath.IsLocal(base) {
		base = "resource"
	}
	if path.Ext(base) != "" {
		return base
	}
	extensions, _ := mime.ExtensionsByType(mimeType)
	if own := "." + path.Base(mimeType); slices.Contains(extensions, own) {
		return base + own
	}
	return base + append(extensions, ".bin")[0]
}

// save writes a new file, and numbers the name rather than replace one.
func save(dir, name string, data []byte) (string, error) {
	extension := path.Ext(name)
	for n, target := 2, filepath.Join(dir, name); ; n++ {
		file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			_, err = file.Write(data)
			return target, errors.Join(err, file.Close())
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		target = filepath.Join(dir, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, extension), n, extension))
	}
}
