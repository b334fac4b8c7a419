// Package style_test checks the one rule of style that no linter has: a statement has a line of its own.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoAssignmentHidesInAHeader(t *testing.T) {
	checked := 0
	err := filepath.WalkDir("../../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		checked++
		for _, statement := range hiddenStatements(file) {
			t.Errorf("%s: put this on its own line, above the if or switch", files.Position(statement.Pos()))
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestOnlyErrorChecksAndCommaOKAreAllowed(t *testing.T) {
	for header, allowed := range map[string]bool{
		"if err := f(); err != nil":             true,
		"if n, readErr = f(); readErr == nil":   true,
		"if v, ok := m[k]; ok":                  true,
		"if v, ok := x.(T); ok && v > 0":        true,
		"if e, ok := errors.AsType[T](err); ok": true,
		"if n := f(); n > 0":                    false,
		"if err := f(); done":                   false,
		"if v, ok := f(); ok":                   false,
		"if a {} else if n = 0; b":              false,
		"switch n := f(); n":                    false,
		"switch n := f(); x.(type)":             false,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {"+header+" {} }", 0)
		if err != nil || (len(hiddenStatements(file)) == 0) != allowed {
			t.Errorf("%s: want allowed to be %v (%v)", header, allowed, err)
		}
	}
}

// hiddenStatements returns the statements in the headers of ifs and switches that do not belong there.
func hiddenStatements(file *ast.File) (found []ast.Stmt) {
	for node := range ast.Preorder(file) {
		var statement ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			if !isCheck(node) {
				statement = node.Init
			}
		case *ast.SwitchStmt:
			statement = node.Init
		case *ast.TypeSwitchStmt:
			statement = node.Init
		}
		if statement != nil {
			found = append(found, statement)
		}
	}
	return found
}

// isCheck reports whether an if tests the error that its header assigns, or else the ok of a map, a type
// assertion or errors.AsType.
func isCheck(statement *ast.IfStmt) bool {
	assignment, isAssignment := statement.Init.(*ast.AssignStmt)
	if !isAssignment || len(assignment.Rhs) != 1 {
		return false
	}
	last, isName := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	if !isName || !mentions(statement.Cond, last.Name) {
		return false
	}
	if strings.HasPrefix(last.Name, "err") || strings.HasSuffix(last.Name, "Err") {
		return true
	}
	commaOK := len(assignment.Lhs) == 2 && assignment.Tok == token.DEFINE
	switch value := assignment.Rhs[0].(type) {
	case *ast.IndexExpr, *ast.TypeAssertExpr:
		return commaOK
	case *ast.CallExpr:
		return commaOK && mentions(value.Fun, "AsType")
	}
	return false
}

func mentions(expression ast.Expr, name string) bool {
	for node := range ast.Preorder(expression) {
		if identifier, ok := node.(*ast.Ident); ok && identifier.Name == name {
			return true
		}
	}
	return false
}
