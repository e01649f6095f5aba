@echo off
rem Proves cnnbench on this machine's card, and leaves all that it found in cnnbench-proof.txt.
rem scripts/bundle --windows puts this file beside cnnbench.exe.
setlocal
pushd "%~dp0"
set "proof=cnnbench-proof.txt"
set "errorlevel="
set passed=0
set failed=0
set status=2
if not exist cnnbench.exe (
  echo cnnbench.exe is not beside this file. Unzip the whole zip first.
  goto finish
)
rem In a folder that cannot be written, an older proof would pass for the new one.
if exist "%proof%" del "%proof%"
if exist "%proof%" goto unwritable
echo A proof of cnnbench >"%proof%"
if not exist "%proof%" goto unwritable

echo This tests the card. It can take half an hour on an old one.
.\cnnbench.exe --version >>"%proof%" 2>&1
call :attempt devices
call :attempt doctor
set status=3
if not %failed%==0 goto summary

call :attempt check --device=gpu --model=mlp --batch_size=8
call :attempt check --device=gpu --model=vgg16 --batch_size=8
call :attempt check --device=gpu --model=resnet50_v1.5 --batch_size=8
call :attempt check --device=gpu --model=resnet50_v1.5 --batch_size=8 --precision=fp16
call :attempt --device=gpu --model=resnet50 --batch_size=8 --num_batches=1000 --layers
call :attempt --device=gpu --model=resnet50_v1.5 --batch_size=32 --precision=fp16
call :attempt validate
set status=1
if %failed%==0 set status=0

:summary
echo %passed% passed, %failed% failed. >>"%proof%"
echo %passed% passed, %failed% failed. To report them, send %proof% from this folder.
goto finish

:unwritable
echo %proof% cannot be written here. Close it, or move this folder to one of your own.

:finish
popd
pause
exit /b %status%

rem The text and the JSON of each command both go into the proof. A crash has a negative status.
:attempt
echo ==== cnnbench %* >>"%proof%"
rem A command that does not even start leaves the status as it was, so that must be a failure.
cmd /d /c exit 1
.\cnnbench.exe %* --json=- >>"%proof%" 2>&1
set code=%errorlevel%
set result=FAIL
if %code%==0 set result=pass
if %result%==pass set /a passed+=1
if %result%==FAIL set /a failed+=1
echo ==== %result%  cnnbench %* >>"%proof%"
echo %result%  cnnbench %*
exit /b
