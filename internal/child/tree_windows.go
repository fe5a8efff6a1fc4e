package child

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tree is a job object, whose processes Windows kills when its handle
// closes, however this process dies.
type tree struct{ job windows.Handle }

func startTree(cmd *exec.Cmd) (tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return tree{}, err
	}
	t := tree{job}
	limits := windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{}
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		// Suspended, it can start nothing before it is in the job.
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED}
		err = cmd.Start()
	}
	if err == nil {
		if err = t.adopt(uint32(cmd.Process.Pid)); err != nil {
			err = errors.Join(err, cmd.Process.Kill())
			_ = cmd.Wait()
		}
	}
	if err != nil {
		t.kill()
	}
	return t, err
}

// adopt puts a suspended process in the job and lets it run.
func (t tree) adopt(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	defer windows.Close(process)
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.Close(threads)
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil && entry.OwnerProcessID != pid; {
		err = windows.Thread32Next(threads, &entry)
	}
	if err != nil {
		return err
	}
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
	if err != nil {
		return err
	}
	defer windows.Close(thread)
	_, err = windows.ResumeThread(thread)
	return err
}

// terminate reports that Windows has no way to ask.
func (tree) terminate() bool { return false }

func (tree) alive() bool { return false }

func (t tree) kill() { _ = windows.CloseHandle(t.job) }

// checkArguments refuses what cmd.exe would run: it reads the arguments of a
// batch file, such as npx.cmd, by rules that no quoting satisfies.
func checkArguments(cmd *exec.Cmd) error {
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".cmd" && ext != ".bat" {
		return nil
	}
	for i, arg := range cmd.Args[1:] {
		special := "\"%\r\n"
		if !strings.ContainsAny(arg, " \t") { // not quoted
			special += "&|<>^"
		}
		if strings.ContainsAny(arg, special) {
			return fmt.Errorf("cmd.exe would interpret argument %d of %s; run the program behind that script directly", i+1, filepath.Base(cmd.Path))
		}
	}
	return nil
}
