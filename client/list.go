package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// maxPages ends a list whose cursors never repeat and never run out.
const maxPages = 10_000

// maxRetraced is how many bytes into a list it can still be started again.
const maxRetraced = 32 << 20

// Tools yields the server's tools, reading pages as they are needed. An error
// is the last thing yielded, here and in the other lists.
func (c *Client) Tools(ctx context.Context) iter.Seq2[mcp.Tool, error] {
	return items(ctx, c, mcp.MethodListTools, c.listed.learn)
}

// Prompts yields the server's prompts.
func (c *Client) Prompts(ctx context.Context) iter.Seq2[mcp.Prompt, error] {
	return items[mcp.Prompt](ctx, c, mcp.MethodListPrompts, nil)
}

// Resources yields the server's resources.
func (c *Client) Resources(ctx context.Context) iter.Seq2[mcp.Resource, error] {
	return items[mcp.Resource](ctx, c, mcp.MethodListResources, nil)
}

// Templates yields the server's resource templates.
func (c *Client) Templates(ctx context.Context) iter.Seq2[mcp.ResourceTemplate, error] {
	return items[mcp.ResourceTemplate](ctx, c, mcp.MethodListResourceTemplates, nil)
}

// Tool finds one tool in the list, or returns [ErrNoSuchTool].
func (c *Client) Tool(ctx context.Context, name string) (mcp.Tool, error) {
	for tool, err := range c.Tools(ctx) {
		if err != nil || tool.Name == name {
			return tool, err
		}
	}
	return mcp.Tool{}, fmt.Errorf("%w: %.200q", ErrNoSuchTool, name)
}

// Collect reads a whole list, such as [Client.Tools], into a slice.
func Collect[T any](list iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range list {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// Items yields the entries of the list that method reads, exactly as the server wrote them.
func (c *Client) Items(ctx context.Context, method string) iter.Seq2[mcp.Raw, error] {
	return items[mcp.Raw](ctx, c, method, nil)
}

func items[T any](ctx context.Context, c *Client, method string, note func([]T)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := c.pages(ctx, method, func(array mcp.Raw) (more bool, err error) {
			var page []T
			if err := json.Unmarshal(array, &page, scan.Lenient); err != nil {
				return false, invalidResult(method, err)
			}
			if note != nil {
				note(page)
			}
			for _, item := range page {
				if !yield(item, nil) {
					return false, nil
				}
			}
			return true, nil
		})
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// pages calls each with the array of every page in turn. If a cursor has gone
// out of date it starts again, once, leaving out the items that each has had.
func (c *Client) pages(ctx context.Context, method string, each func(array mcp.Raw) (more bool, err error)) error {
	list, ok := mcp.ListOf(method)
	if !ok {
		return fmt.Errorf("%q does not read a list", method)
	}
	var earlier []mcp.Raw
	size := 0
	refused, err := c.walk(ctx, list, func(array mcp.Raw) (bool, error) {
		if size += len(array); size <= maxRetraced {
			earlier = append(earlier, array)
		}
		return each(array)
	})
	if !refused || size > maxRetraced {
		return err
	}
	keyOf := func(item mcp.Raw) string {
		members, _ := mcp.ParseObject(item)
		return members.Text(list.Key)
	}
	had := map[string]bool{}
	for _, array := range earlier {
		items, _ := scan.Elements(array) // each has decoded it
		for _, item := range items {
			had[keyOf(item)] = true
		}
	}
	_, err = c.walk(ctx, list, func(array mcp.Raw) (bool, error) {
		if items, err := scan.Elements(array); err == nil {
			array = scan.Array(slices.DeleteFunc(items, func(item mcp.Raw) bool { return had[keyOf(item)] }))
		}
		return each(array)
	})
	return err
}

// walk reads a list from its start, and reports whether the server refused a cursor.
func (c *Client) walk(ctx context.Context, list mcp.List, each func(array mcp.Raw) (more bool, err error)) (refused bool, _ error) {
	req := mcp.Request{Method: list.Method}
	for seen := map[[sha256.Size]byte]bool{}; len(seen) < maxPages; {
		res, err := c.Do(ctx, req)
		if err != nil {
			if refused = len(seen) > 0 && mcp.CodeOf(err) == mcp.CodeInvalidParams; refused {
				c.next.Invalidate(mcp.Notification{Method: list.Changed}) // the page that it came from is out of date
			}
			return refused, err
		}
		array := res.Members.Get(list.Member)
		if array == nil {
			return false, invalidResult(list.Method, fmt.Errorf("%q is missing", list.Member))
		}
		if more, err := each(array); !more {
			return false, err
		}
		cursor := res.Members.Get("nextCursor")
		if cursor == nil || cursor.Kind() == 'n' {
			return false, nil
		}
		mark := sha256.Sum256(cursor)
		if seen[mark] {
			return false, invalidResult(list.Method, errors.New("the server repeats a cursor, so its list would never end"))
		}
		seen[mark] = true
		req.Params = mcp.Object{{Name: "cursor", Value: cursor}}
	}
	return false, invalidResult(list.Method, fmt.Errorf("the list has more than %d pages", maxPages))
}
