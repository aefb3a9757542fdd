# Draws summary.csv as sweep.svg: medians, with the quartiles as bars.
set terminal svg size 900,360 font "sans-serif,12" background "white"
set output "sweep.svg"
set datafile separator ","
rows(work, contender, figure) = sprintf("< grep -E '^%s,[0-9]+,%s,%s,' summary.csv", work, contender, figure)

set logscale x 2
set xrange [0.7:6e6]
set xtics ("1 B" 1, "16 B" 16, "256 B" 256, "4 KiB" 4096, "64 KiB" 65536, "1 MiB" 1048576)
set grid linecolor "#cccccc"
set key top left reverse Left
set style data yerrorlines
set errorbars 0.5
set style line 1 linecolor "#d55e00" linewidth 2 pointtype 7 pointsize 0.4
set style line 2 linecolor "#0072b2" linewidth 1.5 pointtype 5 pointsize 0.4
set style line 3 linecolor "#009e73" linewidth 1.5 pointtype 9 pointsize 0.4
set style line 4 linecolor "#d55e00" linewidth 1.5 pointtype 6 pointsize 0.4 dashtype 2
set multiplot layout 1,2

set title "Send latency, µs (lower is better)"
set logscale y
plot rows("send-latency", "ours", "us") using 2:5:6:7 linestyle 1 title "libdaplomcm", \
     rows("send-latency", "ucx", "us") using 2:5:6:7 linestyle 2 title "UCX", \
     rows("send-latency", "libfabric", "us") using 2:5:6:7 linestyle 3 title "libfabric"

set title "Bandwidth, GB/s (higher is better)"
unset logscale y
plot rows("send-stream", "ours", "GB/s") using 2:5:6:7 linestyle 1 title "libdaplomcm, send", \
     rows("write-stream", "ours", "GB/s") using 2:5:6:7 linestyle 4 title "libdaplomcm, RDMA write", \
     rows("send-stream", "ucx", "GB/s") using 2:5:6:7 linestyle 2 title "UCX"
unset multiplot
