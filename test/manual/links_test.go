package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	repository = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its code blocks, in which a comment looks like a heading.
func prose(files fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(files, page)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

// anchorOf follows GitHub's rule.
func anchorOf(title string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

// resolve checks that a link on the given page leads to a file, and to exactly one heading if it has an anchor.
func resolve(files fs.FS, page, target string) error {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if file != "" {
		page = path.Join(path.Dir(page), file)
	}
	text, err := prose(files, page)
	if err != nil || !hasAnchor {
		return err
	}
	count := 0
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		if anchorOf(match[1]) == anchor {
			count++
		}
	}
	if count != 1 {
		return fmt.Errorf("%s has %d headings for #%s", page, count, anchor)
	}
	return nil
}

func relativeLinks(t *testing.T, page string) (targets []string) {
	text, err := prose(repository, page)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range link.FindAllStringSubmatch(text, -1) {
		if !strings.Contains(match[1], "://") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func TestEveryPageIsListedAndItsLinksResolve(t *testing.T) {
	pages, err := fs.Glob(repository, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	pages = append(pages, "PERF.md", "CHANGELOG.md")
	listed := relativeLinks(t, "README.md")
	for _, page := range pages {
		if !slices.Contains(listed, page) {
			t.Errorf("README.md does not list %s", page)
		}
	}
	for _, page := range append(pages, "README.md") {
		for _, target := range relativeLinks(t, page) {
			if err := resolve(repository, page, target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{"a/b.md": {Data: []byte("# `I/O` backends\n```\n# comment\n```\n## Twice\n## Twice\n")}}
	for target, resolves := range map[string]bool{
		"b.md": true, "#io-backends": true, "../a/b.md#io-backends": true,
		"c.md": false, "#backends": false, "#comment": false, "#twice": false,
	} {
		if err := resolve(files, "a/b.md", target); (err == nil) != resolves {
			t.Errorf("%s gave %v", target, err)
		}
	}
}
