# Process 1 of a job's sandbox: it starts the worker's commands, and tells how each one ended.
#
# It starts once for each job. Perl takes a seventh of Python's time for that, as long as it loads
# no module. So the arguments are the numbers of three system calls that only modules offer.
#
# Standard input is a socket on which the worker sends a command's three streams and a socket of
# its own. There the new process says `!`, reads its orders and becomes the command. Later this one
# writes the exit status, and `+` if other processes are left. When the worker hangs up or dies,
# the sandbox ends.

my ($RECVMSG, $SETSID, $EXECVE) = @ARGV;
my ($WNOHANG, $CLOEXEC, $ENOENT, $ENOTDIR, $GRACE) = (1, 0x40000000, 2, 20, 1);
my %lines;

sub receive {
    my ($byte, $attached) = ("\0", pack 'L! i6', (0) x 7);
    my $vector = pack 'P L!', $byte, 1;
    my $header = pack 'L! L! P L! P L! L!', 0, 0, $vector, 1, $attached, length $attached, 0;
    return syscall($RECVMSG, 0, $header, $CLOEXEC) > 0 ? unpack('x[L! i2] i4', $attached) : ();
}

sub become {
    my ($line, $input, $output, $errors) = @_;
    syscall $SETSID;
    $SIG{$_} = 'DEFAULT' for qw(INT FPE);
    syswrite $line, '!';
    my ($cwd, $programs, $words, @rest) = do { local $/; split /\0/, <$line>, -1 };
    open(STDIN, '<&', $input) && open(STDOUT, '>&', $output) && open(STDERR, '>&', $errors) or return;
    chdir $cwd or return syswrite $line, 'folder ' . ($! + 0) . ' ';
    my @programs = splice @rest, 0, $programs;
    my @argv = splice @rest, 0, $words;
    my $why;
    for my $program (@programs) {
        # Perl's own `exec` would give a program for another processor to the shell.
        syscall $EXECVE, $program, pack('p*', @argv, undef), pack('p*', @rest, undef);
        $why = $! + 0 if !$why || ($! != $ENOENT && $! != $ENOTDIR);
    }
    syswrite $line, "program $why ";
}

sub reap {
    my ($flags, $pid, %ended) = @_;
    $ended{$pid} = $? & 127 ? -($? & 127) : $? >> 8 while ($pid = waitpid -1, $flags) > 0;
    for (grep $lines{$_}, keys %ended) {
        syswrite delete $lines{$_}, $ended{$_} . ($pid ? '' : '+');
    }
}

exit 1 if $$ != 1;
# Process 1 gets only the signals that it handles, so a job's `kill` cannot end it.
$SIG{CHLD} = sub { };
while (1) {
    reap $WNOHANG;
    # The limit is for a signal that comes between these two lines.
    select(my $asked = "\1", undef, undef, %lines ? 0.05 : undef) > 0 or next;
    my @given = receive or last;
    my @files = map { open my $file, qw(+<&= <&= >&= >&=)[$_], $given[$_] or exit 1; $file } 0 .. 3;
    my $pid = fork // exit 1;
    if (!$pid) {
        become @files;
        exit 127;
    }
    $lines{$pid} = $files[0];
}
$SIG{ALRM} = sub { exit 0 };
alarm $GRACE;
kill 'TERM', -1;
reap 0;
