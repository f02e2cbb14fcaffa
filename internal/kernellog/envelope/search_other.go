//go:build !amd64

package envelope

func newSearch(literals []string) search { return &anchorSearch{literals: literals} }
