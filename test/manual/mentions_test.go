package manual

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

var mention = regexp.MustCompile(`\bdocs/[\w-]+\.md(#[\w-]+)?`)

func TestTheSourceNamesOnlyPagesThatExist(t *testing.T) {
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" && path.Dir(name) != "deploy" && name != "Dockerfile" {
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		for _, target := range mention.FindAllString(string(text), -1) {
			if err := resolve(repository, "README.md", target); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
